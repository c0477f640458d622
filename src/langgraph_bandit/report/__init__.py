"""What a router's log can tell its owner. Nothing here changes the log."""

from langgraph_bandit.estimators import Estimate
from langgraph_bandit.report.alternatives import WhatIf, what_if
from langgraph_bandit.report.build import build_report
from langgraph_bandit.report.exports import export
from langgraph_bandit.report.judging import JudgeReport
from langgraph_bandit.report.ledger import ReportOptions
from langgraph_bandit.report.records import (
    ArmReport,
    Audit,
    AuditPlan,
    Finding,
    Gain,
    Period,
    Result,
    Rollout,
    Spend,
)
from langgraph_bandit.report.report import Report
from langgraph_bandit.report.rules import PastTask

__all__ = [
    "ArmReport",
    "Audit",
    "AuditPlan",
    "Estimate",
    "Finding",
    "Gain",
    "JudgeReport",
    "PastTask",
    "Period",
    "Report",
    "ReportOptions",
    "Result",
    "Rollout",
    "Spend",
    "WhatIf",
    "build_report",
    "export",
    "what_if",
]
