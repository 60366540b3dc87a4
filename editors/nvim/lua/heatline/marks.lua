-- Draws the server's marks, and asks for them again after each edit.
local config = require("heatline.config")
local highlights = require("heatline.highlights")

local M = {}

local namespace = vim.api.nvim_create_namespace("heatline")

-- The bar's width carries the level too, for terminals and eyes that tell few colours apart.
local bars = { "▏", "▎", "▍", "▋", "█" }

-- Below the signs of diagnostics and version control, which ask for action.
local PRIORITY = 5

local hidden = false

---The request that each followed buffer waits for, or false.
---@type table<integer, integer|false>
local requests = {}

---@param buffer integer
function M.clear(buffer)
  if vim.api.nvim_buf_is_valid(buffer) then
    vim.api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
  end
end

---@param buffer integer
---@param marks heatline.Mark[]
function M.draw(buffer, marks)
  local options = config.get()
  M.clear(buffer)
  for _, mark in ipairs(marks) do
    if mark.line < vim.api.nvim_buf_line_count(buffer) then
      local level = math.min(mark.level, highlights.LEVELS)
      local hot = level > 0 and not mark.stale
      local group = hot and "Heatline" .. level or "HeatlineStale"
      vim.api.nvim_buf_set_extmark(buffer, namespace, mark.line, 0, {
        sign_text = options.signs and (mark.stale and "┆" or bars[level]) or nil,
        sign_hl_group = options.signs and group or nil,
        line_hl_group = options.background and hot and "HeatlineLine" .. level or nil,
        virt_text = options.virtual_text and mark.label ~= "" and { { "  " .. mark.label, group } } or nil,
        hl_mode = "combine",
        priority = PRIORITY,
        -- Until the next answer comes, a deleted line's mark must not land on its neighbour.
        invalidate = true,
        undo_restore = false,
      })
    end
  end
end

---@param client vim.lsp.Client
---@param buffer integer
function M.refresh(client, buffer)
  if hidden or client:is_stopped() or not client.attached_buffers[buffer] then
    return M.clear(buffer)
  end
  local previous = requests[buffer]
  if previous and client.requests[previous] then
    client:cancel_request(previous)
  end
  local tick = vim.api.nvim_buf_get_changedtick(buffer)
  local params = { textDocument = { uri = vim.uri_from_bufnr(buffer) } }
  ---@diagnostic disable-next-line: param-type-mismatch
  local _, id = client:request("heatline/marks", params, function(_, result, context)
    if hidden or not result or requests[buffer] ~= context.request_id or not vim.api.nvim_buf_is_loaded(buffer) then
      return
    end
    if vim.api.nvim_buf_get_changedtick(buffer) == tick then
      M.draw(buffer, result.marks)
    else
      M.refresh(client, buffer)
    end
  end, buffer)
  requests[buffer] = id or false
end

---@param client vim.lsp.Client
function M.refresh_all(client)
  for buffer in pairs(client.attached_buffers) do
    M.refresh(client, buffer)
  end
end

---Keeps a buffer's marks fresh until the client leaves it.
---@param client vim.lsp.Client
---@param buffer integer
function M.follow(client, buffer)
  local scheduled = false
  local function changed()
    if not client.attached_buffers[buffer] then
      return true
    end
    -- One command, such as :substitute, may report thousands of changes.
    if not scheduled then
      scheduled = true
      vim.schedule(function()
        scheduled = false
        M.refresh(client, buffer)
      end)
    end
  end
  vim.api.nvim_buf_attach(buffer, false, { on_lines = changed, on_reload = changed })
  vim.schedule(changed)
end

function M.toggle()
  hidden = not hidden
  vim.iter(vim.lsp.get_clients({ name = "heatline" })):each(M.refresh_all)
end

return M
