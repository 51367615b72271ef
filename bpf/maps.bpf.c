/*
 * Updating a script's maps. Updates are atomic, since even a per-CPU value is shared with the
 * probes that preempt this one. @drops is the map's counter of updates that could not be made.
 */
#include "support.h"

extern struct etr_generation etr_generations[];

__u64 etr_generation(__u64 index)
{
	return *(volatile __u64 *)&etr_generations[index].current & 1;
}

static __always_inline __u64 *busy_word(__u64 index, __u64 generation)
{
	/* A program is never moved to another CPU, so it finds the same word at both ends. */
	__u64 stripe = bpf_get_smp_processor_id() % ETR_STRIPES;

	return &etr_generations[index].stripes[stripe].busy[etr_at_most(generation, 1)];
}

void etr_leave_generation(__u64 index, __u64 generation)
{
	__sync_fetch_and_add(busy_word(index, generation), -1);
}

/* Returns the generation to write. User space waits for the leave before it reads that one. */
__u64 etr_enter_generation(__u64 index)
{
	for (int tries = 0;; tries++) {
		__u64 generation = etr_generation(index);

		__sync_fetch_and_add(busy_word(index, generation), 1);
		if (generation == etr_generation(index) || tries == 3)
			return generation;
		etr_leave_generation(index, generation);
	}
}

/* The allocator keeps few large entries at hand, and gets more a moment after it runs out. */
static __always_inline int update(void *map, const void *key, const void *value, __u64 flags)
{
	int err = etr_update(map, key, value, flags);

	return err == -ENOMEM ? etr_update(map, key, value, flags) : err;
}

void etr_map_store(void *map, const void *key, const void *value, __u64 drops)
{
	if (update(map, key, value, BPF_ANY))
		etr_count(drops);
}

/* The key's value, made as zeros if need be; or NULL. */
void *etr_map_slot(void *map, const void *key, __u64 drops)
{
	void *value = bpf_map_lookup_elem(map, key);

	if (value)
		return value;
	update(map, key, etr_zeros, BPF_NOEXIST);
	value = bpf_map_lookup_elem(map, key);
	if (!value)
		etr_count(drops);
	return value;
}

void etr_map_add(void *map, const void *key, __u64 amount, __u64 drops)
{
	__u64 *total = etr_map_slot(map, key, drops);

	if (total)
		__sync_fetch_and_add(total, amount);
}

/* @is_alone says that no other update of this CPU's value can begin before this one ends. */
void etr_array_count(void *map, const void *key, __u64 index, __u64 is_alone)
{
	__u64 *counts = bpf_map_lookup_elem(map, key);

	if (counts && is_alone)
		counts[index]++;
	else if (counts)
		__sync_fetch_and_add(&counts[index], 1);
}

/* Raises *@word to @value. Each failed try means that another probe has raised it. */
static __always_inline bool raise_to(__u64 *word, __u64 value)
{
	__u64 seen = *(volatile __u64 *)word;

	for (int tries = 0; tries < ETR_MAX_TRIES; tries++) {
		if (seen >= value)
			return true;

		__u64 before = __sync_val_compare_and_swap(word, seen, value);

		if (before == seen)
			return true;
		seen = before;
	}
	return false;
}

/* @how is enum etr_fold. A sample for ETR_FOLD_LARGEST comes XORed with its mask. */
void etr_map_tally(void *map, const void *key, __u64 sample, __u64 how, __u64 drops)
{
	struct etr_tally *tally = etr_map_slot(map, key, drops);

	if (!tally)
		return;
	if (how == ETR_FOLD_LATEST)
		tally->value = sample;
	else if (how == ETR_FOLD_TOTAL)
		__sync_fetch_and_add(&tally->value, sample);
	else if (!raise_to(&tally->value, sample))
		etr_count(drops);
	__sync_fetch_and_add(&tally->count, 1);
}

/* @page is the last word of @key, if the map has more buckets than a page. */
void etr_map_bucket(void *map, const void *key, __u64 *page, __u64 bucket, __u64 buckets,
		    __u64 drops)
{
	if (buckets > ETR_PAGE_BUCKETS) {
		*page = 0;
		if (!etr_map_slot(map, key, drops))
			return;
		*page = bucket / ETR_PAGE_BUCKETS;
		bucket %= ETR_PAGE_BUCKETS;
		buckets = ETR_PAGE_BUCKETS;
	}

	__u64 *counts = etr_map_slot(map, key, drops);

	if (counts)
		__sync_fetch_and_add(&counts[etr_at_most(bucket, buckets - 1)], 1);
}

__u64 etr_hist_bucket(__s64 sample, __u64 bits)
{
	if (sample < 0)
		return 0;

	/* Smearing the top bit downwards and counting takes no branch. */
	__u64 above = (__u64)sample >> (bits + 1);

	for (int shift = 1; shift < 64; shift *= 2) {
		above |= above >> shift;
		barrier_var(above);
	}

	__u64 power = __builtin_popcountll(above);

	return 1 + (power << bits) + ((__u64)sample >> power);
}

__u64 etr_lhist_bucket(__u64 sample, __u64 is_signed, __u64 low, __u64 high, __u64 step)
{
	if (sample < low || (is_signed && (__s64)sample < 0))
		return 0;
	return sample >= high ? 2 + (high - low - 1) / step : 1 + (sample - low) / step;
}

/*
 * Sets @page, the last word of @key, to the present period. A period has an entry of its own, so
 * none is ever reset under a concurrent update. The first sample of one evicts that of its slot.
 */
void etr_tseries_period(void *map, const void *key, __u64 *page, __u64 length, __u64 slots,
			__u64 drops)
{
	__u64 period = bpf_ktime_get_boot_ns() / length;

	*page = period;
	if (bpf_map_lookup_elem(map, key))
		return;
	*page = ETR_TSERIES_SLOT | period % slots;

	__u64 *note = etr_map_slot(map, key, drops);

	*page = note ? __sync_lock_test_and_set(note, period) : period;
	if (*page != period)
		bpf_map_delete_elem(map, key);
	*page = period;
}

/* Returns whether the key was there. */
__u64 etr_map_delete(void *map, const void *key, __u64 *page, __u64 pages)
{
	if (pages == 1)
		return !bpf_map_delete_elem(map, key);

	long err = 0;

	while (pages--) {
		*page = pages;
		err = bpf_map_delete_elem(map, key);
	}
	return !err;
}

struct key_count {
	__u64 *count; /* off the stack, where the verifier would follow it through the loop */
	__u64 page_word;
};

static long count_key(void *map __attribute__((unused)), const __u64 *key,
		      void *value __attribute__((unused)), const struct key_count *keys)
{
	if (!keys->page_word || !key[keys->page_word])
		++*keys->count;
	return 0;
}

/* @page_word is where a key has its page number, or 0. */
__u64 etr_map_length(void *map, __u64 page_word, __u64 *count)
{
	struct key_count keys = { count, page_word };

	*count = 0;
	bpf_for_each_map_elem(map, count_key, &keys, 0);
	return *count;
}
