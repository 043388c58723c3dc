<template><p>sum {{ 1 + 2 }}</p></template>
