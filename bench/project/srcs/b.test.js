const { format } = require('date-fns');
const { of } = require('rxjs');

test('packages load', () => {
  of(new Date(2000, 0)).subscribe((date) => expect(format(date, 'yyyy')).toBe('2000'));
});
