-- Presents what a command has to show, by its kind.
local clients = require("heatline.client")

local M = {}

---@type table<string, fun(client: vim.lsp.Client, content: any)>
local kinds = {}

---@param content heatline.Pick
function kinds.pick(client, content)
  vim.ui.select(content.items, {
    prompt = content.title,
    ---@param item heatline.Choice
    format_item = function(item)
      return ("%s %s  %s"):format(item.current and "●" or " ", item.label, item.description or "")
    end,
  }, function(item)
    if item then
      require("heatline.commands").execute(client, item.command)
    end
  end)
end

---@param content { location: lsp.Location }
function kinds.jump(client, content)
  clients.adopt(client, content.location.uri)
  require("heatline.document").leave()
  vim.lsp.util.show_document(content.location, client.offset_encoding, { focus = true })
end

---@param content heatline.Locations
function kinds.locations(client, content)
  local items = {}
  for _, item in ipairs(content.items) do
    local buffer = clients.adopt(client, item.location.uri)
    table.insert(items, { bufnr = buffer, lnum = item.location.range.start.line + 1, text = item.label })
  end
  vim.fn.setqflist({}, " ", { title = content.title, items = items })
  vim.cmd("botright copen " .. math.max(1, math.min(#items, 10)))
end

---@param content heatline.Document
function kinds.document(client, content)
  require("heatline.document").open(client, content)
end

---@param content { svg: string }
function kinds.flameGraph(_, content)
  -- Not a temporary file: sandboxed browsers cannot read those, and it should outlive Neovim.
  local folder = vim.fs.joinpath(vim.fn.stdpath("cache"), "heatline")
  local path = vim.fs.joinpath(folder, "flame-graph.svg")
  vim.fn.mkdir(folder, "p")
  vim.fn.writefile(vim.split(content.svg, "\n"), path)
  local _, failure = vim.ui.open(path)
  vim.notify("heatline: wrote " .. path .. (failure and "; open it in a browser" or ""))
end

---@param content heatline.Run
function kinds.run(client, content)
  local argv = content.argv
  if type(argv) == "table" then
    return require("heatline.terminal").run(argv, content.cwd)
  end
  vim.ui.input({ prompt = "Command to record: ", completion = "shellcmdline" }, function(value)
    if value and value ~= "" then
      local command = { title = content.title, command = "heatline.recordAgain", arguments = { { value = value } } }
      require("heatline.commands").execute(client, command)
    end
  end)
end

---@param client vim.lsp.Client
---@param content { kind: string }
function M.show(client, content)
  local present = kinds[content.kind]
  if present then
    present(client, content)
  end
end

return M
