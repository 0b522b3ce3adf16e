CFLAGS ?= -g -O0

subject: words.c
	$(CC) $(CFLAGS) -o $@ $<
