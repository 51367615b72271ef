/* The data that specimen.c passes around. Scripts include this file too. */
#pragma once

#define SPECIMEN_LIST_LEN 4

enum colour {
	RED,
	GREEN = 5,
	BLUE,
};

struct point {
	int x, y;
};

struct specimen {
	signed char small;
	unsigned short port; /* in network order */
	int negative;
	unsigned long big;
	char name[8];
	char full[4]; /* no room for a NUL */
	const char *text;
	int list[SPECIMEN_LIST_LEN], same[SPECIMEN_LIST_LEN];
	short grid[2][3];
	struct point point;
	union {
		unsigned int word;
		unsigned char bytes[4];
	};
	unsigned int flag : 1;
	int delta : 5;
	unsigned long wide : 40;
	enum colour colour;
	struct specimen *next;
	unsigned char ip4[4], ip6[16], mac[6];
};
