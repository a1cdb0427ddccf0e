<?xml version='1.0' encoding='utf-8'?>
<testsuites tests="2" failures="0" errors="0" skipped="1">
  <testsuite name="drinks" timestamp="2026-12-31T05:13:48" tests="2" failures="0" errors="0" skipped="1">
    <testcase classname="rag-eval.drinks" name="evaluated">
      <system-out />
    </testcase>
    <testcase classname="rag-eval.drinks" name="MRR max_worse 0">
      <skipped message="inconclusive: There is no baseline to compare with." />
    </testcase>
  </testsuite>
</testsuites>
