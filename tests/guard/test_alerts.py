import re
import shutil
import subprocess
from importlib.resources import files

import pytest
import yaml

from maskwright import metrics

RULES = files("maskwright.guard") / "alerts.yml"
ALERTS = [rule["alert"] for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]]

# For each alert, its series, with their values by the minute when all is well and when it must fire.
STORIES = {
    "MaskwrightConstraintFlood": [('guard_reports_total{event="constraint_flood"}', "3x40", "0x25 1x15")],
    "MaskwrightClientsOverLimit": [('guard_over_limit_total{reason="rate_limit"}', "0+1x40", "0+60x40")],
    "MaskwrightRedisDown": [("guard_redis_fallback", "0x39 1", "0x30 1x10")],
    "MaskwrightGuardMemoryFull": [("guard_evictions_total", "0x35 9x5", "0+5x40")],
    "MaskwrightDirectoryGrowth": [('directory_growth_bytes{directory="/c"}', "1000000x40", "300000000x40")],
    "MaskwrightDirectoryChurn": [('directory_churn_files{directory="/c"}', "50x40", "5000x40")],
    "MaskwrightDirectoryUnreadable": [('directory_readable{directory="/c"}', "1x40", "0x40")],
    "MaskwrightDiskNearlyFull": [
        ('directory_disk_free_bytes{directory="/c"}', "50x40", "4x40"),
        ('directory_disk_bytes{directory="/c"}', "100x40", "100x40"),
    ],
    "MaskwrightCacheThrashing": [
        ('cache_evictions_total{cache="grammars"}', "0+600x40", "0+600x40"),
        ('cache_misses_total{cache="grammars"}', "0+600x40", "0+600x40"),
        ('cache_hits_total{cache="grammars"}', "0+6000x40", "0+60x40"),
    ],
    "MaskwrightSlowCompiles": [
        ('compile_seconds_bucket{le="1.0"}', "0+100x40", "0+90x40"),
        ('compile_seconds_bucket{le="3.0"}', "0+100x40", "0+100x40"),
        ('compile_seconds_bucket{le="+Inf"}', "0+100x40", "0+100x40"),
    ],
}

needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")


def promtool(*arguments, stdin=None):
    result = subprocess.run(["promtool", *map(str, arguments)], input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_rules_use_only_metrics_that_exist():
    used = {name.removesuffix("_bucket") for name in re.findall(r"maskwright_\w+", RULES.read_text())}
    assert used <= set(re.findall(r"# TYPE (\w+)", metrics.render().decode()))


@needs_promtool
def test_the_rules_and_the_metrics_are_well_formed():
    promtool("check", "rules", RULES)
    promtool("check", "metrics", stdin=metrics.render().decode())


@needs_promtool
def test_each_alert_fires_on_its_trouble_and_not_otherwise(tmp_path):
    def case(alert, fires):
        series = [
            {"series": f"maskwright_{name}", "values": values[fires]} for name, *values in STORIES[alert]
        ]
        check = {
            "expr": f'count(ALERTS{{alertname="{alert}", alertstate="firing"}})',
            "eval_time": "40m",
            "exp_samples": [{"labels": "{}", "value": 1}] if fires else [],
        }
        return {"interval": "1m", "input_series": series, "promql_expr_test": [check]}

    cases = [case(alert, fires) for alert in ALERTS for fires in (False, True)]
    (tmp_path / "cases.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": cases}))
    promtool("test", "rules", tmp_path / "cases.yml")
