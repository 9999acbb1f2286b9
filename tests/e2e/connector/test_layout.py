"""From vLLM's shapes and strides to the library's planes."""

from dataclasses import replace

import pytest

from baton_vllm.layout import (
    LayerCache,
    Packing,
    Place,
    UnsupportedError,
    choose_packing,
    count_heads,
    describe,
)

BASE = 1 << 40
# 100 blocks, 2 heads, 16 tokens, 256 bytes.
HEAD_MAJOR = LayerCache(
    "model.layers.7.self_attn.attn", BASE, (100, 2, 16, 256), (8192, 4096, 256, 1), Packing.ROWS, 8
)
TOKEN_MAJOR = replace(HEAD_MAJOR, strides=(8192, 256, 512, 1))
HEADS_OUTERMOST = replace(HEAD_MAJOR, strides=(4096, 409600, 256, 1))
INDEXER = LayerCache(
    "model.layers.60.self_attn.indexer.k_cache",
    2 * BASE,
    (100, 1, 64, 132),
    (8448, 8448, 132, 1),
    Packing.INDEXER,
    1,
)
TP4 = Place(tp_rank=1, tp_size=4)


def geometry(plane):
    return plane.heads, plane.row_bytes, plane.page_stride, plane.head_stride, plane.token_stride


@pytest.mark.parametrize(
    "cache",
    [
        HEAD_MAJOR,
        TOKEN_MAJOR,
        HEADS_OUTERMOST,
        replace(HEAD_MAJOR, strides=(1 << 33, 4096, 256, 1)),
    ],
)
def test_rows_follow_the_strides_and_never_the_shape(cache):
    layout = describe([cache], 16, TP4)
    (plane,) = layout.planes
    assert (plane.name, plane.layer, plane.base) == ("model.layers.*.self_attn.attn/rows", 7, BASE)
    assert geometry(plane) == (8, 256, *cache.strides[:3])
    assert (layout.page_tokens, layout.page_count, layout.whole_pages) == (16, 100, False)


def test_an_indexer_page_has_all_keys_and_then_all_scales():
    keys, scales = describe([INDEXER], 64, TP4).planes
    assert (keys.base, geometry(keys)) == (2 * BASE, (1, 128, 8448, 8448, 128))
    assert (scales.base, geometry(scales)) == (2 * BASE + 64 * 128, (1, 4, 8448, 8448, 4))
    assert keys.name != scales.name


def test_a_schedulers_block_is_split_into_the_kernels():
    layout = describe([HEAD_MAJOR], 64, TP4)
    assert layout.pages([5, 2], 64 + 17) == [20, 21, 22, 23, 8, 9]
    assert layout.pages([5, 2], 64) == [20, 21, 22, 23]


def test_the_cpus_pages_go_whole_but_by_head():
    layout = describe([replace(HEAD_MAJOR, packing=Packing.HEAD_PAGES)], 16, TP4)
    assert layout.whole_pages
    assert geometry(layout.planes[0])[:4] == (8, 4096, 8192, 4096)


@pytest.mark.parametrize("cache", [HEAD_MAJOR, TOKEN_MAJOR])
def test_an_unknown_page_is_one_head_of_its_rank(cache):
    (plane,) = describe([replace(cache, packing=Packing.OPAQUE)], 16, TP4).planes
    assert geometry(plane)[:3] == (4, 8192, 8192)


def test_one_opaque_layer_makes_every_layers_pages_whole():
    latent = replace(INDEXER, name="model.layers.60.attn", address=BASE, packing=Packing.OPAQUE)
    layout = describe([latent, INDEXER], 64, TP4)
    assert layout.whole_pages
    assert [geometry(plane)[:2] for plane in layout.planes] == [(1, 8448), (1, 8448)]


def test_a_layer_that_shares_anothers_cache_is_moved_once():
    sharing = replace(HEAD_MAJOR, name="model.layers.8.self_attn.attn")
    assert [plane.layer for plane in describe([HEAD_MAJOR, sharing], 16, TP4).planes] == [7]


def test_names_keep_two_caches_of_a_layer_apart_and_a_draft_is_optional():
    names = ["model.layers.3.self_attn.0.attn", "model.layers.3.self_attn.1.attn", "eagle3.attn"]
    caches = [
        replace(HEAD_MAJOR, name=name, address=BASE * (i + 1), is_draft=i == 2)
        for i, name in enumerate(names)
    ]
    assert [(p.name, p.layer, p.optional) for p in describe(caches, 16, TP4).planes] == [
        ("model.layers.*.self_attn.0.attn/rows", 3, False),
        ("model.layers.*.self_attn.1.attn/rows", 3, False),
        ("eagle3.attn/rows", 0, True),
    ]


@pytest.mark.parametrize(
    ("caches", "block_size", "cause"),
    [
        ([replace(HEAD_MAJOR, shape=(2, 100, 16, 2, 128))], 16, r"layers.7.* is no view of rows"),
        ([replace(HEAD_MAJOR, strides=(8192, 4096, 1, 16))], 16, "is no view of rows"),
        ([HEAD_MAJOR, INDEXER], 64, "k_cache: its pages differ from model.layers.7"),
        ([HEAD_MAJOR], 24, "pages of 16 tokens in blocks of 24"),
        ([replace(HEADS_OUTERMOST, packing=Packing.OPAQUE)], 16, "VLLM_KV_CACHE_LAYOUT=LBHNC"),
        ([replace(INDEXER, strides=(9216, 9216, 144, 1))], 64, "an indexer with shape"),
    ],
)
def test_what_cannot_be_moved_is_refused_by_name(caches, block_size, cause):
    with pytest.raises(UnsupportedError, match=cause):
        describe(caches, block_size, TP4)


@pytest.mark.parametrize(
    ("backend", "row_bytes", "is_plain", "packing"),
    [
        ("FLASH_ATTN", 512, True, Packing.ROWS),
        ("FLASHMLA_SPARSE", 656, True, Packing.ROWS),
        ("DEEPSEEK_V32_INDEXER", 132, True, Packing.INDEXER),
        ("CPU_ATTN", 512, True, Packing.HEAD_PAGES),
        ("DEEPSEEK_V32_INDEXER", 68, True, Packing.OPAQUE),
        ("FLASHINFER", 72, False, Packing.OPAQUE),
        ("NEXT_YEARS_BACKEND", 512, True, Packing.OPAQUE),
    ],
)
def test_only_a_known_kernels_page_is_cut_up(backend, row_bytes, is_plain, packing):
    assert choose_packing(backend, row_bytes, is_plain) is packing


@pytest.mark.parametrize(
    ("local", "model", "tp", "heads"),
    [(8, 8, 1, 8), (1, 8, 8, 8), (1, 4, 8, 4), (1, 1, 8, 1), (4, 2, 4, 16)],
)
def test_heads_are_counted_over_the_whole_model(local, model, tp, heads):
    assert count_heads(local, model, tp) == heads
