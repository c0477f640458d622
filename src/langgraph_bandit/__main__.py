from langgraph_bandit.cli import app

app(prog_name="langgraph-bandit")
