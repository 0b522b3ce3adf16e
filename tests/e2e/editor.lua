-- Breaks the example, saves, reverts by the code action, saves, and writes down what it saw.

local seen = { progress = {}, culprits = {}, steps = 0 }
local rounds = 0

local function await(what, holds)
  assert(vim.wait(300000, holds, 20), "waited in vain until " .. what)
end

local function ask(method, params)
  return vim.lsp.buf_request_sync(0, "textDocument/" .. method, params, 60000)[1].result
end

local function actions()
  local params = vim.lsp.util.make_range_params()
  params.context = { diagnostics = {} }
  return ask("codeAction", params)
end

local function main()
  local client = vim.lsp.start_client({
    cmd = { "whybroke", "lsp" },
    root_dir = vim.fn.getcwd(),
    flags = { debounce_text_changes = 0 },
    handlers = {
      ["$/progress"] = function(_, news)
        table.insert(seen.progress, news.value.message or "")
        rounds = rounds + (news.value.kind == "end" and 1 or 0)
      end,
    },
  })
  vim.lsp.buf_attach_client(0, client)
  await("the tests have passed", function() return rounds > 0 end)

  vim.fn.search("isWorker(id))")
  vim.cmd("normal! j")
  vim.cmd("substitute/return 0/return -1/")
  seen.broken_line = vim.fn.line(".")
  vim.cmd("write")
  await("there are diagnostics", function() return #vim.diagnostic.get(0) > 0 end)
  for _, it in ipairs(vim.diagnostic.get()) do
    if it.severity == vim.diagnostic.severity.ERROR then
      table.insert(seen.culprits, { line = it.lnum + 1, text = it.message })
      seen.related = #it.user_data.lsp.relatedInformation
    else
      seen.steps = seen.steps + 1
    end
  end
  seen.hover = ask("hover", vim.lsp.util.make_position_params())
  seen.lenses = ask("codeLens", { textDocument = vim.lsp.util.make_text_document_params() })

  local revert = actions()[1]
  vim.lsp.util.apply_workspace_edit(revert.edit, "utf-16")
  seen.actions_while_unsaved = #actions()
  vim.cmd("write")
  await("the tests pass again", function() return seen.progress[#seen.progress] == "0 tests regressed" end)
  seen.left = #vim.diagnostic.get()
  vim.fn.writefile({ vim.fn.json_encode(seen) }, "../seen.json")
end

local ended, problem = pcall(main)
print(problem or "")
vim.cmd(ended and "quitall!" or "cquit")
