/*
 * The kernel's half of --overhead: counts the hits of each site, silences those that were dropped,
 * and keeps an event single while its link is being replaced. See runtime/tracer/overhead.c.
 */
#include "support.h"

extern struct store etr_meters, etr_handovers;
extern __u32 etr_runners[ETR_RUNNERS];

enum {
	HITS_PER_SAMPLE = 16
};

/* Counts a hit. Returns whether the site is still in use. */
__u64 etr_meter_passes(__u64 site)
{
	__u32 index = site;
	struct etr_meter *meter = bpf_map_lookup_elem(&etr_meters, &index);

	if (!meter || meter->dropped_at)
		return 0;
	if (__sync_fetch_and_add(&meter->hits, 1) % HITS_PER_SAMPLE == 0) {
		__u32 tid = etr_pid_tgid();

		etr_runners[tid % ETR_RUNNERS] = tid;
	}
	return 1;
}

/*
 * A link and its replacement are attached together for a while, and the kernel runs the newer one
 * first. That takes the event and leaves a note, which tells the older one to pass over it.
 */
__u64 etr_link_passes(__u64 cookie)
{
	__u64 newest = *(volatile __u32 *)&etr_state.link_epoch, present = 1;

	if (!newest)
		return 1;

	struct etr_handover note = { .task = bpf_get_current_task(),
				     .cookie = newest << ETR_EPOCH_SHIFT | (__u32)cookie };

	if (cookie != note.cookie)
		return bpf_map_delete_elem(&etr_handovers, &note) != 0;
	if (!bpf_map_lookup_elem(&etr_handovers, &note))
		bpf_map_update_elem(&etr_handovers, &note, &present, BPF_ANY);
	return 1;
}
