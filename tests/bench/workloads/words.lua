-- Counts and sorts made-up words, for ROUNDS rounds.
local state, counts = 1, {}
for _ = 1, tonumber(os.getenv("ROUNDS")) do
  local words = {}
  for index = 1, 100 do
    state = (state * 1103515245 + 12345) % 2147483648
    words[index] = string.format("w%d", state // 65536 % 1000)
    counts[words[index]] = (counts[words[index]] or 0) + 1
  end
  table.sort(words)
end
print(counts.w1)
