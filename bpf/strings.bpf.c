/*
 * Comparing and searching values in their slots. Strings are padded with zeros, so most of this
 * goes a word at a time and has no branch that depends on the data for the verifier to follow.
 */
#include "support.h"

/* Whether the first @size bytes differ. */
__u64 etr_differ(const __u64 *a, const __u64 *b, __u64 size)
{
	__u64 difference = 0, words = size / 8;

	for (__u64 i = 0; i < words; i++)
		difference |= a[i] ^ b[i];
	if (size % 8)
		difference |= (a[words] ^ b[words]) << (64 - 8 * (size % 8));
	return difference != 0;
}

/* As memcmp(), for slots whose bytes past those compared are equal. */
__s64 etr_compare(const __u64 *a, const __u64 *b, __u64 words)
{
	__u64 left = 0, right = 0;

	while (words--) {
		__u64 difference = a[words] ^ b[words];
		__u64 differs = (__s64)(difference | -difference) >> 63;

		barrier_var(differs);
		left ^= (left ^ a[words]) & differs;
		right ^= (right ^ b[words]) & differs;
	}

	__u64 lowest = (left ^ right) & -(left ^ right);

	/* LLVM would see a count of trailing zeros, and make a table for it. */
	barrier_var(lowest);

	__u64 shift = __builtin_popcountll(lowest - 1) & 56;

	return (__s64)(left >> shift & 0xff) - (__s64)(right >> shift & 0xff);
}

/* Copies the string as it goes. */
__u64 etr_copy_string(char *to, __u64 size, const char *from)
{
	return bpf_probe_read_kernel_str(to, size, from) - 1;
}

/* @to has room for both slots. */
void etr_concat(char *to, const char *a, __u64 a_size, const char *b, __u64 b_size)
{
	etr_copy_string(to + etr_at_most(etr_copy_string(to, a_size, a), a_size - 1), b_size, b);
}

/* @room is zeroed, and twice the size of @to. */
void etr_decimal(char *to, __u64 number, char *room)
{
	__u64 zeros = 0;

	for (int i = ETR_DECIMAL_DIGITS; i--; number /= 10) {
		__u64 is_zero = ~(number | -number);

		barrier_var(is_zero);
		zeros += is_zero >> 63;
		room[i] = (char)('0' + number % 10);
	}
	etr_copy_string(to, ETR_DECIMAL_DIGITS + 1,
			room + etr_at_most(zeros, ETR_DECIMAL_DIGITS - 1));
}

/* One of @count + 1 strings in @texts, whose offsets are in @starts. The last serves any other. */
void etr_pick_text(char *to, __u64 size, const __u32 *starts, __u64 count, __u64 index,
		   const char *texts)
{
	etr_copy_string(to, size, texts + etr_at_most(starts[etr_at_most(index, count)], 1 << 28));
}

/* Kept off the stack, where the verifier would follow each value through the loop. */
struct search_state {
	__u64 start, matched, found;
};

struct search {
	const char *text, *part;
	__u64 text_last, part_last;
	struct search_state *state;
};

static long search_step(__u64 round __attribute__((unused)), const struct search *search)
{
	struct search_state *state = search->state;
	char wanted = search->part[etr_at_most(state->matched, search->part_last)];
	char seen = search->text[etr_at_most(state->start + state->matched, search->text_last)];

	if (!wanted)
		state->found = state->start;
	if (!wanted || !seen)
		return 1;
	if (seen == wanted) {
		state->matched++;
	} else {
		state->start++;
		state->matched = 0;
	}
	return 0;
}

/* Where @part is in @text, or -1. */
__u64 etr_search(const char *text, __u64 text_size, const char *part, __u64 part_size,
		 struct search_state *state)
{
	struct search search = { text, part, text_size - 1, part_size - 1, state };

	*state = (struct search_state){ .found = -1 };
	bpf_loop(ETR_MAX_ROUNDS, search_step, &search, 0);
	return state->found;
}
