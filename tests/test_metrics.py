import os
import subprocess
import sys

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.parser import text_string_to_metric_families

from maskwright import Grammar, metrics


def read(text):
    families = text_string_to_metric_families(text.decode())
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_work_is_counted():
    before = read(metrics.render())
    for _ in range(3):
        Grammar.from_choice(["counted by the metrics"])
    metrics.record_recovery("resample")
    metrics.record_refusal("queue_full")
    after = read(metrics.render())
    for key, rise in {
        ("maskwright_cache_hits_total", "grammars"): 2,
        ("maskwright_cache_misses_total", "grammars"): 1,
        ("maskwright_compile_seconds_count",): 1,
        ("maskwright_compile_seconds_bucket", "+Inf"): 1,
        ("maskwright_recoveries_total", "resample"): 1,
        ("maskwright_refusals_total", "queue_full"): 1,
    }.items():
        assert after[key] - before.get(key, 0) == rise, key
    assert (
        0 < after["maskwright_cache_bytes", "grammars"] <= after["maskwright_cache_limit_bytes", "grammars"]
    )


def test_labels_are_bounded_and_stay_text(monkeypatch):
    metrics.render()
    monkeypatch.setattr(metrics, "_metrics", [])
    metric = metrics.Metric("sample_total", "counter", "A sample.", label="kind")
    for i in range(1000):
        metric.add(1, f'{i}"}} 1\ninjected{{a="\\\ud800')
    samples = {key: value for key, value in read(metrics.render()).items() if key[0] != "sample_created"}
    assert len(samples) == metrics.MAX_LABEL_VALUES + 1
    assert {key[0] for key in samples} == {"sample_total"}
    assert sum(samples.values()) == 1000


def test_a_prometheus_registry_shows_the_same():
    registry = CollectorRegistry()
    for _ in range(2):
        metrics.register_with_prometheus(registry)
    assert generate_latest(registry).count(b"# TYPE maskwright_cache_bytes ") == 1
    assert read(generate_latest(registry)) == read(metrics.render())


def test_what_happens_before_prometheus_client_is_imported_is_counted():
    code = """
import sys
from maskwright import Grammar, metrics
Grammar.from_regex("a")
for seconds in (5, 5, 20):
    metrics.record_compile(seconds)
metrics.record_recovery("resample")
assert "prometheus_client" not in sys.modules
sys.stdout.buffer.write(metrics.render())
"""
    samples = read(subprocess.check_output([sys.executable, "-c", code]))
    assert samples["maskwright_compile_seconds_count",] == 4
    assert samples["maskwright_compile_seconds_sum",] > 30
    assert samples["maskwright_recoveries_total", "resample"] == 1


def test_several_processes_add_up_in_prometheuss_multi_process_mode(tmp_path):
    code = """
from maskwright import Grammar, metrics
metrics.record_recovery("resample")
metrics.register_with_prometheus()
from maskwright.guard import instruments
metrics.record_recovery("resample")
Grammar.from_regex("a")
instruments.directory_bytes.set(7, "/cache")
instruments.clients.set(3)
"""
    for _ in range(2):
        environment = os.environ | {"PROMETHEUS_MULTIPROC_DIR": str(tmp_path)}
        subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    registry = CollectorRegistry()
    MultiProcessCollector(registry, str(tmp_path))
    samples = read(generate_latest(registry))
    assert samples["maskwright_recoveries_total", "resample"] == 4
    assert samples["maskwright_compile_seconds_count",] == 2
    assert samples["maskwright_directory_bytes", "/cache"] == 7
    assert samples["maskwright_guard_clients",] == 6
    assert samples["maskwright_guard_requests_total",] == 0
    assert samples["maskwright_cache_limit_bytes", "grammars"] > 0
