/*
 * Reads a BPF ring buffer. libbpf's reader goes on for as long as records come, and moves the
 * shared position after each, which makes the writing CPUs fetch that cache line again.
 */
#include "kernel/ring.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

/* The space of records is given back each time that this part of the ring has been read. */
#define RELEASE_PARTS 32

int ring_open(struct ring *ring, int fd, size_t size)
{
	size_t page = getpagesize();
	void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), *producer;

	if (consumer == MAP_FAILED)
		return -errno;
	producer = mmap(NULL, page + 2 * size, PROT_READ, MAP_SHARED, fd, (off_t)page);
	if (producer == MAP_FAILED) {
		int err = -errno;

		munmap(consumer, page);
		return err;
	}
	*ring = (struct ring){
		.consumer = consumer,
		.producer = producer,
		.data = (unsigned char *)producer + page,
		.size = size,
	};
	return 0;
}

void ring_close(struct ring *ring)
{
	size_t page = getpagesize();

	if (!ring->size)
		return;
	munmap(ring->consumer, page);
	munmap((void *)ring->producer, page + 2 * ring->size);
	*ring = (struct ring){ 0 };
}

uint64_t ring_head(const struct ring *ring)
{
	return ring->size ? __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE) : 0;
}

bool ring_read(struct ring *ring, uint64_t limit, ring_reader *reader, void *context)
{
	uint64_t released = ring->tail, head = ring_head(ring);
	bool more = true;

	limit = MIN(limit, head);
	while (more && ring->tail < limit) {
		const unsigned char *header = ring->data + (ring->tail & (ring->size - 1));
		uint32_t word = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);
		size_t len = word & ~(BPF_RINGBUF_BUSY_BIT | BPF_RINGBUF_DISCARD_BIT);

		if (word & BPF_RINGBUF_BUSY_BIT)
			break;
		if (!(word & BPF_RINGBUF_DISCARD_BIT))
			more = reader(context, header + BPF_RINGBUF_HDR_SZ, len);
		ring->tail += BPF_RINGBUF_HDR_SZ + ROUND_UP(len, 8);
		if (ring->tail - released >= ring->size / RELEASE_PARTS) {
			released = ring->tail;
			__atomic_store_n(ring->consumer, released, __ATOMIC_RELEASE);
		}
	}
	if (ring->tail != released)
		__atomic_store_n(ring->consumer, ring->tail, __ATOMIC_RELEASE);
	return more;
}
