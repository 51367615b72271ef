/* Buffered output to a descriptor. The first failed write is kept, and later output is dropped. */
#pragma once

#include "base/strbuf.h"

struct sink {
	struct strbuf buf;		  /* append here, then call sink_written() */
	int fd;				  /* borrowed; -1 keeps everything in @buf */
	int error;			  /* 0, or the negative errno of the first failed write */
	uint64_t total;			  /* bytes passed to @fd */
	void (*drain)(struct sink *sink); /* if set, it empties @buf in place of @fd */
};

/* Returns @sink->error. */
int sink_flush(struct sink *sink);

/* Flushes once enough has gathered. */
static inline void sink_written(struct sink *sink)
{
	if (sink->buf.len >= (size_t)256 * 1024)
		sink_flush(sink);
}
