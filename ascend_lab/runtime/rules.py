"""The names of the rules that the runtime reports as errors."""

from ascend_lab.runtime.architecture import ALIGNMENT

OVERFLOWS = (*(f"{memory.lower()}_overflow" for memory in ALIGNMENT if memory != "GM"), "pool_overflow")
ERROR_RULES = (
    *OVERFLOWS,
    *("bad_allocation", "too_many_buffers", "reserved_memory"),
    *("queue_misuse", "misuse", "not_modelled", "wrong_core", "field_limit"),
    *("unsupported_instruction", "unsupported_dtype", "unsupported_mode", "operand_overlap", "scratch_too_small"),
    *("out_of_bounds_read", "out_of_bounds_write", "misaligned", "unwritten_read"),
    *("event_id", "event_ids_exhausted", "flag_set_twice", "pipe_race", "core_race", "deadlock"),
    *("cache_line_race", "stale_cache", "sync_flags", "flag_overflow"),
    "kernel_exception",
)
