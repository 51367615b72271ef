/*
 * The system calls that tie a loaded program to events. Each returns a descriptor, which holds the
 * attachment until it is closed, or a negative errno. They report nothing.
 */
#pragma once

#include <linux/perf_event.h>

#include "plan/plan.h"

/* BPF_TRACE_UPROBE_MULTI, which the headers of Linux 6.1 lack. */
#define ATTACH_UPROBE_MULTI 48
/* The kernel's own `operation is not supported`, which reaches user space from uprobes. */
#define ENOTSUPP 524

/* Whom an event covers. */
struct link_scope {
	pid_t pid;	/* 0 for every process */
	int cpu;	/* of a sampling event or a watchpoint with no @pid */
	bool follows;	/* a watchpoint passes to child processes, as it does to new threads */
	uint32_t epoch; /* of a bulk link of uprobes: see ETR_EPOCH_SHIFT */
};

static inline bool event_is_uprobe(enum event_kind kind)
{
	return kind == EVENT_UPROBE || kind == EVENT_URETPROBE;
}

static inline bool event_is_kprobe(enum event_kind kind)
{
	return kind == EVENT_KPROBE || kind == EVENT_KRETPROBE;
}

/* Any event that the kernel runs. */
int link_one(int program, const struct plan_attachment *attachment, struct link_scope scope);
/* Uprobes of one kind in one file, or kprobes of one kind: all of them or none. */
int link_many(int program, const struct plan_attachment *const *attachments, size_t count,
	      struct link_scope scope);
/* How often the kernel passed over a kprobe link's events. 0 where it keeps no count. */
uint64_t link_missed(int link, bool bulk);

/* Starts a pass of an iterator's link; read() gives its output. */
int link_iterate(int link);
/* Keeps a link alive as a file of the BPF file system. Returns 0 or a negative errno. */
int link_pin(int link, const char *path);

/* perf's type number for a source such as `uprobe`. */
int link_event_source(const char *name);
int link_open_perf(struct perf_event_attr *attr, pid_t pid, int cpu);
