"""A LangGraph router node that learns which agent should get each task."""

import lazy_loader

# The names are in __init__.pyi. Each loads on first use, so a webhook never imports LangGraph.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
