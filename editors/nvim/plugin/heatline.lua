-- Defines :Heatline and waits for a source file. Nothing else is loaded until then.
if vim.g.loaded_heatline then
  return
end
vim.g.loaded_heatline = true

if vim.fn.has("nvim-0.12") == 0 then
  vim.notify("heatline needs Neovim 0.12 or later", vim.log.levels.WARN)
  return
end

vim.api.nvim_create_user_command("Heatline", function(call)
  require("heatline.commands").run(call.args)
end, {
  nargs = "*",
  desc = "Show where the time goes",
  complete = function(_, line, cursor)
    return require("heatline.commands").complete(line:sub(1, cursor))
  end,
})

---@param buffer integer
local function consider(buffer)
  local config = require("heatline.config").get()
  local started = config.auto_start or #vim.lsp.get_clients({ name = "heatline" }) > 0
  if vim.b[buffer].heatline_workspace or started and vim.list_contains(config.filetypes, vim.bo[buffer].filetype) then
    require("heatline.client").attach(buffer)
  end
end

vim.api.nvim_create_autocmd("FileType", {
  group = vim.api.nvim_create_augroup("heatline", {}),
  callback = function(event)
    consider(event.buf)
  end,
})

-- A plugin manager may load this late. Scheduling lets it call setup() first.
vim.schedule(function()
  vim.iter(vim.api.nvim_list_bufs()):filter(vim.api.nvim_buf_is_loaded):each(consider)
end)
