/*
 * Frames for values too large for the stack. A probe may be preempted or sleep, so no per-CPU place
 * is its own: it claims a frame by a bit in its group's word, and gives it back when it ends.
 */
#include "support.h"

extern struct {
	__u64 claimed;
	__u64 pad[7];
} etr_claims[];

static __always_inline __u64 *claims_of(__u64 group)
{
	return &etr_claims[etr_at_most(group, etr_target.scratch_groups - 1)].claimed;
}

/* NULL, and counted, if all are in use. */
void *etr_claim_frame(void)
{
	__u64 group = bpf_get_smp_processor_id() % etr_target.scratch_groups, bit = 0;
	__u64 *claimed = claims_of(group), all = ~0ULL >> (64 - etr_target.scratch_slots);
	__u64 seen = *(volatile __u64 *)claimed, *frame = NULL;

	for (int tries = 0; tries < 4; tries++) {
		__u64 wanted = ~seen & (seen + 1) & all;

		seen = __sync_fetch_and_or(claimed, wanted);
		bit = wanted & ~seen;
		if (bit)
			break;
	}

	__u32 index = group * etr_target.scratch_slots + __builtin_popcountll(bit - 1);

	if (bit)
		frame = bpf_map_lookup_elem(&etr_scratch, &index);
	if (frame)
		*frame = index;
	else
		etr_count(ETR_LOST_SCRATCH);
	return frame;
}

void etr_release_frame(const __u64 *frame)
{
	__sync_fetch_and_and(claims_of(*frame / etr_target.scratch_slots),
			     ~(1ULL << *frame % etr_target.scratch_slots));
}
