import json
import subprocess
import sys

# A process has one global meter provider, which cannot be taken back.
SCRIPT = """
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from tests.support import two_arms

reader = InMemoryMetricReader()
metrics.set_meter_provider(MeterProvider([reader]))
router = two_arms()
for _ in range(3):
    decision = router.choose("task", eligible=["good"])
    router.finish(decision.id, cost=0.5, seconds=2)
    router.reward(decision.id, 0.25)
print(reader.get_metrics_data().to_json())
"""


def test_metrics_reach_a_configured_provider():
    data = json.loads(subprocess.check_output([sys.executable, "-c", SCRIPT]))
    metrics = data["resource_metrics"][0]["scope_metrics"][0]["metrics"]
    points = {metric["name"]: metric["data"]["data_points"][0] for metric in metrics}
    assert {name: point.get("value") or point["sum"] for name, point in points.items()} == {
        "bandit.decisions": 3,
        "bandit.run.cost": 1.5,
        "bandit.run.duration": 6,
        "bandit.reward": 0.75,
    }
    labels = points["bandit.decisions"]["attributes"]
    assert labels == {"router": "support", "arm": "good", "kind": "drawn"}
