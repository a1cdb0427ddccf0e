<?xml version='1.0' encoding='utf-8'?>
<testsuites tests="2" failures="1" errors="0" skipped="0">
  <testsuite name="drinks" timestamp="2026-12-31T05:13:54" tests="2" failures="1" errors="0" skipped="0">
    <testcase classname="rag-eval.drinks" name="evaluated">
      <system-out />
    </testcase>
    <testcase classname="rag-eval.drinks" name="MRR max_worse 0">
      <failure message="fail: 2 of 3 cases got worse (0 allowed): 'steep', 'roast'.">steep
roast</failure>
    </testcase>
  </testsuite>
</testsuites>
