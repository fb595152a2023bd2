import itertools
import pickle

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import tfrush
import tfrush.torch
from tests.support.files import NUMBER, batches, numbers, run

ALL = list(range(103))


def test_columns_become_tensors_and_bytes_stay(data):
    specs = {
        **NUMBER,
        "half": tfrush.Raw(ml_dtypes.bfloat16, (4,), key="raw"),
        "ragged": tfrush.Ragged("int64", key="n"),
        "text": tfrush.Fixed(bytes, key="raw"),
    }
    ds = tfrush.read(data, specs, batch_size=10)
    loader = tfrush.torch.loader(ds, "cpu")
    assert len(loader) == 11
    for ours, plain in zip(loader, ds.replace(), strict=True):
        assert (ours["n"].dtype, ours["half"].dtype) == (torch.int64, torch.bfloat16)
        assert ours["half"].float().tolist() == plain["half"].astype("f").tolist()
        assert ours["ragged"].values.tolist() == ours["n"].tolist() == plain["n"].tolist()
        assert isinstance(ours["ragged"].row_splits, torch.Tensor) and ours["text"].tolist() == plain["text"].tolist()
    assert ds.epoch == 1
    assert next(iter(tfrush.torch.loader(ds, "meta")))["n"].device.type == "meta"
    with pytest.raises(ValueError, match="no device cuda:99; torch has cpu"):
        tfrush.torch.loader(ds, "cuda:99")


def test_a_loop_with_set_epoch_resumes(data):
    def loop(loader):
        for epoch in range(loader.epoch, 3):
            loader.set_epoch(epoch)
            yield from loader

    first, second, whole = (
        tfrush.torch.loader(tfrush.read(data, NUMBER, batch_size=10, shuffle=True)) for _ in range(3)
    )
    taken = batches(itertools.islice(loop(first), 15))
    second.load_state_dict(pickle.loads(pickle.dumps(first.state_dict())))
    assert taken + batches(loop(second)) == batches(loop(whole))


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(("workers", "start"), [(0, None), (1, "fork"), (3, "fork"), (2, "spawn")])
def test_each_record_once_under_a_data_loader(data, workers, start):
    ds = tfrush.read(data, NUMBER, batch_size=10, shuffle=True)
    iterable = tfrush.torch.IterableDataset(ds)
    options = {"num_workers": workers, "multiprocessing_context": start, "persistent_workers": workers > 0}
    loader = DataLoader(iterable, batch_size=None, **options)
    for epoch in (0, 5):
        iterable.set_epoch(epoch)
        ds.set_epoch(epoch)
        assert batches(loader) == batches(ds) and len(loader) == 11


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize(
    ("workers", "start", "persistent"), [(0, None, False), (2, "fork", False), (2, "fork", True), (1, "spawn", True)]
)
def test_each_pass_is_the_next_epoch_unless_it_is_a_peek(data, workers, start, persistent):
    ds = tfrush.read(data, NUMBER, batch_size=10, shuffle=True)
    options = {"num_workers": workers, "multiprocessing_context": start, "persistent_workers": persistent}
    loader = DataLoader(tfrush.torch.IterableDataset(ds), batch_size=None, **options)
    epochs = [batches(ds) for _ in range(4)]
    assert batches([next(iter(loader))]) == epochs[0][:1]
    assert batches(loader) == epochs[0]
    assert batches(itertools.islice(loader, 2)) == epochs[1][:2]
    assert [batches(loader), batches(loader)] == epochs[2:]


def test_a_loader_that_is_left_early_moves_on(data):
    ds = tfrush.read(data, NUMBER, batch_size=10, shuffle=True)
    loader = tfrush.torch.loader(ds.replace(), "cpu")
    epochs = [batches(ds) for _ in range(2)]
    assert batches([next(iter(loader))]) == epochs[0][:1]
    assert batches(itertools.islice(loader, 2)) == epochs[0][:2]
    assert batches(loader) == epochs[1]


@pytest.mark.parametrize("workers", [0, 2])
def test_an_endless_pass_that_is_left_has_used_every_epoch_that_it_reached(data, workers):
    iterable = tfrush.torch.IterableDataset(tfrush.read(data, NUMBER, batch_size=10, shuffle=True, epochs=None))
    assert len(list(itertools.islice(DataLoader(iterable, batch_size=None, num_workers=workers), 27))) == 27
    assert iterable.epoch == 3


def test_a_chained_dataset_starts_where_it_stood_when_the_pass_began(data):
    ds = tfrush.read(data, NUMBER, batch_size=10, shuffle=True)
    chain = tfrush.torch.IterableDataset(ds) + tfrush.torch.IterableDataset(ds)
    assert batches(DataLoader(chain, batch_size=None)) == 2 * batches(ds)


def test_a_loaded_state_holds_for_one_pass(data):
    ds = tfrush.read(data, NUMBER, batch_size=10, shuffle=True)
    whole = batches(ds.replace())
    iterator = iter(ds.replace())
    next(iterator)
    loader = tfrush.torch.loader(ds, "cpu")
    loader.load_state_dict(iterator.state_dict())
    assert batches(loader) == whole[1:]
    ds.set_epoch(0)
    assert batches(loader) == whole


def test_a_random_split_of_a_shuffled_dataset_does_not_leak(data):
    ds = tfrush.read(data, NUMBER, shuffle=True)
    train, held_out = torch.utils.data.random_split(ds, [80, 23])
    for epoch in range(2):
        ds.set_epoch(epoch)
        assert numbers(DataLoader(train, batch_size=16)) == train.indices
        assert numbers(DataLoader(held_out, batch_size=16)) == held_out.indices


@pytest.mark.parametrize("workers", [0, 1])
def test_a_sampler_gets_new_draws_in_each_epoch(data, workers):
    noise = tfrush.read(data, NUMBER).map(lambda _, rng: rng.random(), rng=True)
    loader = DataLoader(noise, batch_size=50, num_workers=workers)
    assert len(set(torch.cat([*loader, *loader]).tolist())) == 206


def test_a_sampler_cannot_start_within_an_epoch(data):
    ds = tfrush.read(data, NUMBER, shuffle=True)
    ds.set_epoch(0, step=10)
    with pytest.raises(ValueError, match="resume the sampler"):
        list(DataLoader(ds, batch_size=50, shuffle=True))
    ds.set_epoch(1)
    assert sorted(numbers(DataLoader(ds, batch_size=50, shuffle=True))) == ALL


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("options", [{"shuffle": "blocks"}, {}, {"batch_size": 10, "drop_remainder": True}], ids=str)
def test_workers_lose_nothing(data, options):
    ds = tfrush.read(data, NUMBER, **options)
    loader = DataLoader(tfrush.torch.IterableDataset(ds), None, num_workers=3, multiprocessing_context="fork")
    assert sorted(numbers(loader)) == ALL[: 100 if "batch_size" in options else None]


def test_two_ranks_take_equally_many_steps(data, ranks):
    code = """
        import json, torch, torch.distributed as dist
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group("gloo", f"file://{sys.argv[4]}.group", rank=int(sys.argv[1]), world_size=2)
        ds = tfrush.read(sys.argv[4], NUMBER, batch_size=10, shuffle=True)
        found = []
        for batches in tfrush.torch.loader(ds.replace(), "cpu"), torch.utils.data.DataLoader(
            tfrush.torch.IterableDataset(ds), batch_size=None, num_workers=2
        ):
            total, own = 0, []
            for batch in batches:
                own.append(batch["n"].tolist())
                dist.all_reduce(part := batch["n"].sum())
                total += int(part)
            assert total == sum(range(103)) and len(batches) == len(own) == 6
            found.append(own)
        assert found[0] == found[1] and "tensorflow" not in sys.modules
        dist.destroy_process_group()
        print(json.dumps(sum(own, [])))
    """
    assert sorted(np.concatenate(ranks(code, data))) == ALL


def test_a_missing_framework_names_its_extra():
    code = """
        sys.modules.update(dict.fromkeys(["tensorflow", "torch", "jax", "keras", "ray"]))
        for name in ("tf", "torch", "jax", "keras", "ray"):
            try:
                __import__(f"tfrush.{name}")
            except ImportError as error:
                print(f"[{name}]" in str(error))
    """
    assert run(code).split() == ["True"] * 5
