"""A Ray instance that talks to nothing but this machine."""

import contextlib
import os
import tempfile
from pathlib import Path
from unittest import mock


@contextlib.contextmanager
def local_ray(cpus):
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as home:
        # Without this file Ray asks the cloud providers' metadata services, even with usage reporting off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = {
            "HOME": home,
            "TFRUSH_CACHE": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        with mock.patch.dict(os.environ, environment):
            import ray

            options = {"_node_ip_address": "127.0.0.1", "_temp_dir": home, "include_dashboard": False}
            ray.init("local", num_cpus=cpus, num_gpus=0, object_store_memory=1 << 30, **options)
            try:
                context = ray.data.DataContext.get_current()
                context.enable_progress_bars, context.execution_options.preserve_order = False, True
                yield ray
            finally:
                ray.shutdown()
