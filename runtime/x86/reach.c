/* Following direct calls, to learn what can run while a function's return address is replaced. */
#include "x86/code.h"
#include "x86/hazard.h"

/* The most functions that one question decodes. */
enum {
	REACH_LIMIT = 1000,
	RECURSION_LIMIT = 200,
};

struct step {
	struct x86_body *body;
	size_t caller; /* its index among the steps */
};

/* A breadth-first walk, so that a near hazard ends it early. */
struct walk {
	struct x86_code *code;
	VEC(struct step) steps;
};

static void visit(struct walk *walk, uint64_t function, size_t caller)
{
	struct x86_body *body = x86_body(walk->code, function);

	if (body->visit != walk->code->visit) {
		body->visit = walk->code->visit;
		vec_push(&walk->steps, { body, caller });
	}
}

static struct walk start_walk(struct x86_code *code, uint64_t function)
{
	struct walk walk = { .code = code };

	code->visit++;
	visit(&walk, function, 0);
	return walk;
}

static void refute_callers(struct walk *walk, size_t index)
{
	for (; index; index = walk->steps.v[index].caller)
		walk->steps.v[index].body->is_refuted = true;
	walk->steps.v[0].body->is_refuted = true;
}

bool x86_reach_is_harmless(struct x86_code *code, uint64_t function)
{
	struct walk walk = start_walk(code, function);
	size_t next = 0;

	for (; next < walk.steps.n; next++) {
		const struct x86_body *body = walk.steps.v[next].body;

		if (body->is_proven)
			continue;
		if (body->is_refuted || body->hazard || body->calls_opaque || next > REACH_LIMIT)
			break;
		vec_each(callee, &body->callees)
			visit(&walk, *callee, next);
	}

	bool is_harmless = next == walk.steps.n;

	if (is_harmless) {
		vec_each(step, &walk.steps)
			step->body->is_proven = true;
	} else {
		refute_callers(&walk, next);
	}
	vec_free(&walk.steps);
	return is_harmless;
}

bool x86_may_recurse(struct x86_code *code, uint64_t function)
{
	struct walk walk = start_walk(code, function);
	bool recurses = false;

	for (size_t next = 0; !recurses && next < walk.steps.n; next++) {
		const struct x86_body *body = walk.steps.v[next].body;

		recurses = next > RECURSION_LIMIT;
		vec_each(callee, &body->callees) {
			recurses |= *callee == function;
			visit(&walk, *callee, next);
		}
	}
	vec_free(&walk.steps);
	return recurses;
}

static bool run_has_hazard(const struct x86_image *image, struct x86_range run)
{
	struct x86_watch watch = { .image = image };
	struct x86_insn insn;

	for (uint64_t at = run.from; at < run.to; at += insn.length)
		if (!x86_decode_at(image, at, run.to, &insn) || x86_watch_step(&watch, &insn))
			return true;
	return false;
}

/* Where no function is known, the next one that is ends the run. */
static struct x86_range next_run(const struct x86_image *image, struct x86_range rest)
{
	struct x86_range run = { rest.from, rest.from };
	struct x86_extent extent;
	struct x86_insn insn;

	if (image->extent(image->owner, rest.from, &extent))
		return (struct x86_range){ rest.from, MIN(extent.range.to, rest.to) };
	do
		run.to += x86_decode_at(image, run.to, rest.to, &insn) ? insn.length : 1;
	while (run.to < rest.to && !image->extent(image->owner, run.to, &extent));
	return run;
}

static bool is_filler(const struct x86_image *image, struct x86_range run)
{
	size_t size = 0;
	const uint8_t *bytes = image->bytes(image->owner, run.from, &size);

	for (size_t i = 0; i < MIN(size, run.to - run.from); i++)
		if (bytes[i])
			return false;
	return true;
}

bool x86_range_has_hazard(struct x86_code *code, struct x86_range range, uint64_t entry_point)
{
	while (range.from < range.to) {
		struct x86_range run = next_run(&code->image, range);

		if (!x86_within(run, entry_point) && !is_filler(&code->image, run) &&
		    run_has_hazard(&code->image, run))
			return true;
		range.from = run.to;
	}
	return false;
}
