"""``python -m kernalign.parity``: print the report, and fail if it does."""

from kernalign.parity import check_parity

if __name__ == "__main__":
    report = check_parity()
    print(report)
    raise SystemExit(0 if report.passed else 1)
