.PHONY: quick
quick:
	PYO3_BUILD_EXTENSION_MODULE=1 cargo build --profile quick -p tfrush-bindings
	install target/quick/lib_native.so python/tfrush/_native.abi3.so
