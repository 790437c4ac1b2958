"""The server with reports that record nothing, against which to measure what they cost."""

from regretless.cli.main import main
from regretless.reports.classifier import ClassifierReport
from regretless.reports.regressor import RegressorReport
from regretless.session.report import ReportedModel

if __name__ == "__main__":
    ClassifierReport.record = RegressorReport.record = ReportedModel.quality = lambda *_: None
    main()
