"""The server with reports that record nothing, against which to measure what they cost."""

from regretless.cli.main import main
from regretless.reports.classifier import ClassifierReport
from regretless.reports.regressor import RegressorReport
from regretless.session.base import Session

if __name__ == "__main__":
    ClassifierReport.record = RegressorReport.record = Session.quality = lambda *_: None
    main()
