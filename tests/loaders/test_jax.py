from tests.support.files import run


def test_jax_on_several_devices(data, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_force_host_platform_device_count=4")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    code = """
        import jax, pytest
        from jax.sharding import Mesh, NamedSharding, PartitionSpec
        specs = {**NUMBER, "x": tfrush.Raw("uint8", (8,), key="raw"), "text": tfrush.Fixed(bytes, key="raw")}
        specs["ids"] = tfrush.Ragged("int64", key="n")
        ds = tfrush.read(sys.argv[1], specs, batch_size=8, drop_remainder=True)
        devices = jax.devices()

        for place in (None, devices[2]):
            taken = list(tfrush.jax.loader(ds, place))
            assert numbers(taken) == list(range(96)) and taken[1]["text"][0] == bytes([8] * 8)
            assert {d for b in taken for a in (b["x"], b["ids"].values) for d in a.devices()} == {place or devices[0]}

        sharding = NamedSharding(Mesh(np.array(devices), ("data",)), PartitionSpec("data"))
        for step, batch in enumerate(tfrush.jax.loader(ds, sharding)):
            assert batch["n"].dtype == np.int32 and batch["x"].sharding == sharding
            for at, shard in enumerate(batch["x"].addressable_shards):
                assert shard.device == devices[at]
                assert shard.data[:, 0].tolist() == [8 * step + 2 * at + i for i in (0, 1)]
        assert step == 11 and ds.epoch == 3

        with pytest.raises(ValueError, match="drop_remainder"):
            list(tfrush.jax.loader(ds.replace(drop_remainder=False), sharding))
        with pytest.raises(OverflowError, match="jax_enable_x64"):
            list(tfrush.jax.loader(tfrush.read(sys.argv[1], {"raw": tfrush.Raw("int64", (1,))}, batch_size=8)))
        print("tensorflow" in sys.modules)
    """
    assert run(code, data) == "False"


def test_small_columns_cross_in_one_copy_and_keep_their_bits(data, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_force_host_platform_device_count=4")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    code = """
        import jax
        from jax.sharding import Mesh, NamedSharding, PartitionSpec

        def columns(batch):
            rng = np.random.default_rng(batch["n"][0])
            rows = len(batch["n"])
            kinds = ["uint8", "int16", "float16", "int32", "float32", "uint32"]
            made = {kind: rng.integers(256, size=(rows, 3, 4), dtype=np.uint8).view(kind) for kind in kinds}
            growing = np.ones((rows, 1 + batch["n"][0]), np.int32)
            return made | {"even": batch["n"] % 2 == 0, "growing": growing, "large": np.ones((rows, 5000), "f")}

        ds = tfrush.read(sys.argv[1], NUMBER, batch_size=16).subset(slice(100)).map(columns)
        jax.config.update("jax_debug_nans", True)
        copies = []
        device_put = jax.device_put
        jax.device_put = lambda arrays, to: copies.extend(jax.tree.leaves(arrays)) or device_put(arrays, to)
        shuffled = Mesh(np.array(jax.devices())[[[2, 0], [1, 3]]], ("data", "model"))
        explicit = jax.make_mesh((4,), ("data",), axis_types=(jax.sharding.AxisType.Explicit,))
        specs = [(), ("data",), ("model", None), (("model", "data"),)]
        meshes = [NamedSharding(shuffled, PartitionSpec(*spec)) for spec in specs]
        for place in (None, jax.devices()[1], *meshes, NamedSharding(explicit, PartitionSpec("data"))):
            copies.clear()
            for ours, theirs in zip(tfrush.jax.loader(ds, place), ds, strict=True):
                placed = device_put(theirs["int16"], place).sharding
                for name, array in theirs.items():
                    found = np.asarray(ours[name])
                    assert (found.dtype, found.shape, found.tobytes()) == (array.dtype, array.shape, array.tobytes())
                    assert ours[name].devices() == placed.device_set
                assert ours["int16"].sharding == placed
                assert ours["even"].sharding.is_equivalent_to(placed, 1)
            print(len(ds), len(copies), end=" ")
    """
    # At first only the large column goes alone, then also the one that grows, and in the short last batch all do.
    assert run(code, data).split() == ["7", str(2 + 5 * 3 + 9)] * 7
