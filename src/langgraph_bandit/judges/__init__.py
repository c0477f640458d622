"""Scoring an answer. The queue that runs judges in the background is `runtime.judging`."""

from langgraph_bandit.judges.judge import Judge, JudgeSetting, Verdict, as_judges
from langgraph_bandit.judges.junit import junit_score
from langgraph_bandit.judges.llm import LLMJudge
from langgraph_bandit.judges.payload import pack
from langgraph_bandit.judges.pytest_judge import PytestJudge

__all__ = [
    "Judge",
    "JudgeSetting",
    "LLMJudge",
    "PytestJudge",
    "Verdict",
    "as_judges",
    "junit_score",
    "pack",
]
