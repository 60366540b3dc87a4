-- Runs a recording in a terminal below the source, where the program can be watched, answered and interrupted.
local api = vim.api
local M = {}

local HEIGHT = 12

---@type { buffer: integer, job: integer }?
local last

---@param argv string[]
---@param cwd string
function M.run(argv, cwd)
  if last and vim.fn.jobwait({ last.job }, 0)[1] == -1 then
    return vim.notify("heatline: a recording is still running", vim.log.levels.WARN)
  end
  if last and api.nvim_buf_is_valid(last.buffer) then
    api.nvim_buf_delete(last.buffer, { force = true })
  end
  local buffer = api.nvim_create_buf(false, true)
  local window = api.nvim_open_win(buffer, false, { split = "below", win = -1, height = HEIGHT })
  api.nvim_win_call(window, function()
    last = { buffer = buffer, job = vim.fn.jobstart(argv, { term = true, cwd = cwd }) }
    -- A terminal follows its output only while its cursor is on the last line.
    vim.cmd("normal! G")
  end)
  vim.keymap.set("n", "q", "<Cmd>close<CR>", { buffer = buffer, nowait = true, desc = "Close" })
end

return M
