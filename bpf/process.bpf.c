/* Process ids as etr sees them, and the set of those that -c or -p admits. */
#include "support.h"

enum {
	TASK_SEARCH_BYTES = 6144
};

/* struct upid: a task's number in one namespace. */
struct number {
	__u32 id;
	__u64 namespace;
};

static __always_inline __u64 read_word(__u64 address)
{
	__u64 word;

	bpf_probe_read_kernel(&word, sizeof(word), (const void *)address);
	return word;
}

static __always_inline struct number read_number(__u64 pid, __u32 level)
{
	struct number number;

	bpf_probe_read_kernel(
		&number, sizeof(number),
		(const void *)(pid + etr_target.pid_numbers + level * sizeof(number)));
	return number;
}

/* The kernel's helper for this fails for a task in a namespace nested in etr's. */
static __always_inline __u64 id_in_namespace(__u64 task)
{
	__u64 pid = read_word(task + etr_target.task_thread_pid);
	__u32 level = read_word(pid + etr_target.pid_level);
	struct number number = read_number(pid, etr_state.pidns_level);

	return level >= etr_state.pidns_level && number.namespace == etr_state.pidns ? number.id
										     : 0;
}

/* As etr_pid_tgid(), for any task. */
__u64 etr_task_ids(__u64 task)
{
	if (etr_target.in_pid_namespace)
		return id_in_namespace(read_word(task + etr_target.task_group_leader)) << 32 |
		       id_in_namespace(task);
	return read_word(task + etr_state.pid_offset);
}

__u64 etr_pid_tgid(void)
{
	return etr_target.in_pid_namespace ? etr_task_ids(bpf_get_current_task())
					   : bpf_get_current_pid_tgid();
}

/* 0 for the initial one. */
__u64 etr_pid_namespace(void)
{
	return etr_state.pidns;
}

/* Runs once, in etr itself. Without BTF, the two ids are found by looking for etr's own. */
OWN_PROGRAM int etr_find_pid(void *ctx __attribute__((unused)))
{
	__u64 task = bpf_get_current_task(), ids = bpf_get_current_pid_tgid();

	if (etr_target.in_pid_namespace) {
		__u64 pid = read_word(task + etr_target.task_thread_pid);

		etr_state.pidns_level = read_word(pid + etr_target.pid_level);
		etr_state.pidns = read_number(pid, etr_state.pidns_level).namespace;
		return 0;
	}
	for (__u64 offset = 0; offset < TASK_SEARCH_BYTES; offset += sizeof(__u32))
		if (read_word(task + offset) == ids) {
			etr_state.pid_offset = offset;
			return 0;
		}
	return 1;
}

static __always_inline __u64 *target_word(__u64 id)
{
	return &etr_targets[etr_at_most(id / 64, ETR_PID_LIMIT / 64 - 1)];
}

__u64 etr_is_target(__u64 id)
{
	if (!etr_target.has_target)
		return 1;
	return id < ETR_PID_LIMIT && *target_word(id) >> id % 64 & 1;
}

/* sched_process_fork. An id is decided when it is given out, so a reused one is never mistaken. */
OWN_PROGRAM int etr_on_fork(struct bpf_raw_tracepoint_args *ctx)
{
	__u64 parent = etr_pid_tgid() >> 32, ids = etr_task_ids(ctx->args[1]);
	struct etr_task child = { .head.action = ETR_RECORD_FORK, .tid = ids, .pid = ids >> 32 };
	__u64 bit = 1ULL << child.tid % 64;

	if (!etr_is_target(parent) || (!etr_target.follows && child.pid != parent)) {
		if (etr_is_target(child.tid))
			__sync_fetch_and_and(target_word(child.tid), ~bit);
		return 0;
	}
	__sync_fetch_and_or(target_word(child.tid), bit);
	if (child.pid == parent)
		return 0;
	child.time = bpf_ktime_get_ns();
	bpf_get_current_comm(child.comm, sizeof(child.comm));
	if (bpf_ringbuf_output(&etr_ring, &child, sizeof(child), BPF_RB_FORCE_WAKEUP))
		etr_count(ETR_LOST_FORKS);
	return 0;
}

__u64 etr_elapsed(void)
{
	return bpf_ktime_get_boot_ns() - etr_state.start_ns;
}

__u64 etr_child_pid(void)
{
	return etr_state.child_pid;
}
