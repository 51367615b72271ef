/*
 * Detaches some uprobes while the others go on. A bulk link cannot be changed, so it gets a
 * replacement, and etr_link_passes() in bpf/meters.bpf.c keeps the two from doubling an event.
 */
#include <errno.h>

#include "base/log.h"
#include "kernel/attach_private.h"
#include "kernel/link.h"

/* In attacher.errors, where they also keep an attachment from the processes followed later. */
#define TO_DROP (-EINPROGRESS)
#define DROPPED (-ECANCELED)

static void close_single(struct attacher *attacher, const struct plan_attachment *at)
{
	vec_each(link, &attacher->links) {
		if (link->first == at && !link->group->bulk) {
			attacher_close_link(attacher, link);
			link->fd = -1;
		}
	}
}

static void replace_bulk(struct attacher *attacher, struct link *link)
{
	const struct group *group = link->group;
	VEC(const struct plan_attachment *) kept = { 0 };
	bool changes = false;
	int fd = -ESRCH;

	for (size_t i = 0; i < group->count && group->members[i] <= link->last; i++) {
		const struct plan_attachment *at = group->members[i];

		if (at < link->first)
			continue;
		changes |= *error_of(attacher, at) == TO_DROP;
		if (!*error_of(attacher, at))
			vec_push(&kept, at);
	}
	if (changes && kept.n)
		fd = link_many(programs_load(attacher->programs, group->program, true), kept.v,
			       kept.n,
			       (struct link_scope){ .pid = link->pid, .epoch = attacher->epoch });
	vec_free(&kept);
	if (!changes)
		return;
	if (fd < 0 && fd != -ESRCH) {
		log_warning("dropped functions of %s are silent, but still slow: their probes "
			    "cannot be detached: %s",
			    link->first->event.file->name, strerror(-fd));
		return;
	}
	attacher_close_link(attacher, link);
	attacher_set_link(attacher, link, fd);
}

void attacher_drop(struct attacher *attacher, const struct plan_attachment *const *list,
		   size_t count)
{
	size_t kept = 0;

	pthread_mutex_lock(&attacher->lock);
	attacher->epoch++;
	for (size_t i = 0; i < count; i++) {
		*error_of(attacher, list[i]) = TO_DROP;
		close_single(attacher, list[i]);
	}
	vec_each(link, &attacher->links) {
		if (link->group->bulk && event_is_uprobe(link->group->kind) &&
		    !*attacher->cancelled)
			replace_bulk(attacher, link);
		if (link->fd >= 0)
			attacher->links.v[kept++] = *link;
	}
	attacher->links.n = kept;
	for (size_t i = 0; i < count; i++)
		*error_of(attacher, list[i]) = DROPPED;
	pthread_mutex_unlock(&attacher->lock);
}
