"""A LangGraph router node that learns which agent should get each task."""
