"""Turns a task's text and extra features into the vector that a policy sees."""

from langgraph_bandit.features.featurizer import EncoderSetting, Featurizer

__all__ = ["EncoderSetting", "Featurizer"]
