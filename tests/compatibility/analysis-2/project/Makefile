shop: shop.c
	$(CC) $(CFLAGS) shop.c -o shop
