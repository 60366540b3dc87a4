-- A read-only document beside the source, such as a function's assembly. The cursor in each lights up the other.
local clients = require("heatline.client")
local marks = require("heatline.marks")

local api = vim.api
local M = {}

local namespace = api.nvim_create_namespace("heatline.linked")

---A document's line and its source. An extmark holds the source line's place once that buffer is loaded.
---@class heatline.Anchor
---@field row integer
---@field buffer integer
---@field line integer
---@field extmark? integer

---@class heatline.View
---@field client vim.lsp.Client
---@field buffer integer
---@field source_window integer
---@field anchors heatline.Anchor[]
---@field lit? integer The buffer that has linked lines lit up.

---@type heatline.View?
local shown

local anchor_namespace = api.nvim_create_namespace("heatline.anchors")

---@param anchor heatline.Anchor
---@return integer? line Nil once the line has been deleted.
local function source_line(anchor)
  if not api.nvim_buf_is_loaded(anchor.buffer) then
    anchor.extmark = nil
    return anchor.line
  end
  anchor.extmark = anchor.extmark
    or api.nvim_buf_set_extmark(anchor.buffer, anchor_namespace, anchor.line, 0, { strict = false, invalidate = true })
  local place = api.nvim_buf_get_extmark_by_id(anchor.buffer, anchor_namespace, anchor.extmark, { details = true })
  return place[3] and not place[3].invalid and place[1] or nil
end

---@param view heatline.View
---@param buffer? integer
---@param rows integer[]
local function light_up(view, buffer, rows)
  if view.lit and api.nvim_buf_is_valid(view.lit) then
    api.nvim_buf_clear_namespace(view.lit, namespace, 0, -1)
  end
  view.lit = buffer
  if not buffer or not api.nvim_buf_is_loaded(buffer) then
    return
  end
  for _, row in ipairs(rows) do
    api.nvim_buf_set_extmark(buffer, namespace, row, 0, { line_hl_group = "HeatlineLinked", strict = false })
  end
  local window = vim.fn.bufwinid(buffer)
  local function visible(row)
    return row + 1 >= vim.fn.line("w0", window) and row < vim.fn.line("w$", window)
  end
  if window ~= -1 and rows[1] and not vim.iter(rows):any(visible) then
    vim.fn.win_execute(window, ("normal! %dGzz"):format(rows[1] + 1))
  end
end

---@param view heatline.View
---@return heatline.Anchor?
local function anchor_at_cursor(view)
  local row = vim.fn.line(".") - 1
  return vim.iter(view.anchors):find(function(anchor)
    return anchor.row == row
  end)
end

---@param view heatline.View
local function follow_cursor(view)
  local buffer = api.nvim_get_current_buf()
  if buffer == view.buffer then
    local anchor = anchor_at_cursor(view)
    return light_up(view, anchor and anchor.buffer, { anchor and source_line(anchor) })
  end
  local line = vim.fn.line(".") - 1
  local rows = {}
  for _, anchor in ipairs(view.anchors) do
    if anchor.buffer == buffer and source_line(anchor) == line then
      table.insert(rows, anchor.row)
    end
  end
  light_up(view, view.buffer, rows)
end

---The source line of the cursor, if the cursor is in the document.
---@return vim.lsp.Client?, lsp.Location?
function M.source_at_cursor()
  if not shown or api.nvim_get_current_buf() ~= shown.buffer then
    return
  end
  local anchor = anchor_at_cursor(shown)
  local line = anchor and source_line(anchor)
  if not anchor or not line then
    return shown.client
  end
  local position = { line = line, character = 0 }
  return shown.client, { uri = vim.uri_from_bufnr(anchor.buffer), range = { start = position, ["end"] = position } }
end

---Moves from the document's window to the source's, so that a jump does not replace the document.
function M.leave()
  if shown and api.nvim_get_current_buf() == shown.buffer then
    if api.nvim_win_is_valid(shown.source_window) then
      api.nvim_set_current_win(shown.source_window)
    else
      shown.source_window = api.nvim_open_win(shown.buffer, true, { split = "left" })
    end
  end
end

local function go_to_source()
  local client, location = M.source_at_cursor()
  if client and location then
    require("heatline.show").show(client, { kind = "jump", location = location })
  else
    vim.notify("heatline: this line has no source")
  end
end

---@param view heatline.View
local function forget(view)
  light_up(view, nil, {})
  for _, anchor in ipairs(view.anchors) do
    if anchor.extmark and api.nvim_buf_is_valid(anchor.buffer) then
      api.nvim_buf_del_extmark(anchor.buffer, anchor_namespace, anchor.extmark)
    end
  end
  shown = nil
end

---@param client vim.lsp.Client
---@param content heatline.Document
function M.open(client, content)
  M.leave()
  local source_window = api.nvim_get_current_win()
  local window = shown and vim.fn.bufwinid(shown.buffer) or -1
  local buffer = api.nvim_create_buf(false, true)
  api.nvim_buf_set_lines(buffer, 0, -1, false, vim.split(content.text:gsub("\n$", ""), "\n"))
  if window == -1 then
    if shown then
      api.nvim_buf_delete(shown.buffer, {})
    end
    window = api.nvim_open_win(buffer, true, { split = vim.o.columns >= 140 and "right" or "below" })
  else
    api.nvim_win_set_buf(window, buffer)
    api.nvim_set_current_win(window)
  end

  api.nvim_buf_set_name(buffer, "heatline://" .. content.title)
  vim.bo[buffer].modifiable = false
  vim.bo[buffer].bufhidden = "wipe"
  vim.bo[buffer].filetype = content.language
  for _, option in ipairs({ "wrap", "number", "relativenumber", "list" }) do
    vim.wo[window][0][option] = false
  end
  marks.draw(buffer, content.marks)
  vim.keymap.set("n", "<CR>", go_to_source, { buffer = buffer, desc = "Go to this line's source" })
  vim.keymap.set("n", "q", "<Cmd>bwipeout<CR>", { buffer = buffer, nowait = true, desc = "Close" })

  ---@type heatline.View
  local view = { client = client, buffer = buffer, source_window = source_window, anchors = {} }
  for _, link in ipairs(content.links) do
    local source = clients.adopt(client, link.location.uri)
    local anchor = { row = link.line, buffer = source, line = link.location.range.start.line }
    source_line(anchor)
    table.insert(view.anchors, anchor)
  end
  shown = view

  local group = api.nvim_create_augroup("heatline.document", {})
  api.nvim_create_autocmd("CursorMoved", {
    group = group,
    callback = function()
      follow_cursor(view)
    end,
  })
  api.nvim_create_autocmd("BufWipeout", {
    group = group,
    buffer = buffer,
    callback = function()
      forget(view)
      api.nvim_del_augroup_by_id(group)
    end,
  })
  vim.cmd(("normal! %dGzz"):format(content.line + 1))
end

return M
