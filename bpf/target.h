/* What the code generator tells the support code. */
#pragma once

#include <linux/types.h>

/* All words, so that the code generator can define it as an array. */
struct etr_target {
	__u64 has_target; /* -c or -p */
	__u64 ring_bytes;
	/* The depth of etr's PID namespace is found at run time; the rest is 0 in the initial one.
	 */
	__u64 pidns_inode;
	__u64 task_thread_pid, task_group_leader; /* offsets in task_struct */
	__u64 pid_level, pid_numbers;		  /* in struct pid */
	__u64 upid_size, upid_ns, pidns_inum;
};

/* How to read memory. */
enum etr_access {
	ETR_BY_ADDRESS, /* these three are enum space */
	ETR_KERNEL,
	ETR_USER,
	ETR_MAY_SLEEP = 4, /* a flag: user memory that is not resident is faulted in */
};

/* Flags of a timeline record, for the functions in calls.bpf.c. */
enum etr_trace_flag {
	ETR_TRACE_SELECTIVE = 1, /* a predicate or a branch may pass over the trace() */
	ETR_TRACE_USER = 2,	 /* the context is a process's registers */
};
