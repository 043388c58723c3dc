<script>let sum = $state(1 + 2);</script><p>sum {sum}</p>
