#!/usr/bin/env bash
# Kills memhint 200 times, or as often as the first argument says, where the test suite does so 20 times.
cd "$(dirname "$0")/.." && KILLS="${1:-200}" exec python3 run.py test tests/test_faults.py -k killed --timeout 0 -n0 -s
