int rebate(int count) {
    if (count > 10)
        return 20;
    return 0;
}
