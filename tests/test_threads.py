from concurrent.futures import ThreadPoolExecutor

import jax

from transformer.devices import with_jax_context


def test_a_worker_has_the_callers_precision_and_then_its_own():
    def precision():
        return jax.default_matmul_precision.value

    with jax.default_matmul_precision("highest"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(with_jax_context(precision)).result() == "highest"
        assert pool.submit(precision).result() is None
