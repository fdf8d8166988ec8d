"""Which of the workers of a `tf.distribute` strategy this process is."""

from __future__ import annotations

from types import ModuleType

from .typing import Dataset, InputContext


def own_shard(tf: ModuleType, input_context: InputContext | None) -> tuple[int, int]:
    """`(index, count)`: from an `InputContext`, else from the strategy in scope, else from TF_CONFIG."""
    if input_context is not None:
        return input_context.input_pipeline_id, input_context.num_input_pipelines
    resolver = getattr(tf.distribute.get_strategy(), "cluster_resolver", None)
    resolver = resolver or tf.distribute.cluster_resolver.TFConfigClusterResolver()
    cluster = resolver.cluster_spec().as_dict()
    tasks = [(kind, number) for kind in ("chief", "worker") for number in range(len(cluster.get(kind, ())))]
    own = (resolver.task_type, resolver.task_id)
    return (tasks.index(own), len(tasks)) if own in tasks and "ps" not in cluster else (0, 1)


def already_sharded(tf: ModuleType, dataset: Dataset) -> Dataset:
    """A strategy would shard it again, by having each worker compute everything and throw most of it away."""
    options = tf.data.Options()
    if hasattr(tf.data.experimental, "AutoShardPolicy"):
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    else:
        options.experimental_distribute.auto_shard = False
    return dataset.with_options(options)
