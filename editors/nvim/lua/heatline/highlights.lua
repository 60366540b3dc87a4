-- The highlight groups, derived from the colour scheme's background so that they suit any scheme.
local M = {}

M.LEVELS = 5

local palettes = {
  dark = { rgb = { 0xa39c7e, 0xd7ba5f, 0xf0a14e, 0xff8452, 0xff6b6b }, cterm = { 144, 179, 215, 209, 203 } },
  light = { rgb = { 0x6f6a4f, 0x7d6200, 0x9a4f00, 0xab3400, 0xb01020 }, cterm = { 101, 136, 130, 166, 160 } },
}

-- Barely warm lines get no tint, so that the hot ones stand out.
local tints = { [2] = { 0xffc83c, 0.07 }, [3] = { 0xff9628, 0.11 }, [4] = { 0xff6428, 0.15 }, [5] = { 0xff3232, 0.2 } }

---@param base integer
---@param colour integer
---@param opacity number
---@return integer
local function blend(base, colour, opacity)
  local blended = 0
  for _, place in ipairs({ 0x10000, 0x100, 1 }) do
    local under, over = math.floor(base / place) % 256, math.floor(colour / place) % 256
    blended = blended + math.floor(under + (over - under) * opacity + 0.5) * place
  end
  return blended
end

---The groups as last defined here, to tell them from those that the user has set.
---@type table<string, table>
local defined = {}

---@param name string
---@param style vim.api.keyset.highlight
local function define(name, style)
  local present = vim.api.nvim_get_hl(0, { name = name })
  if vim.tbl_isempty(present) or vim.deep_equal(present, defined[name]) then
    vim.api.nvim_set_hl(0, name, style)
    defined[name] = vim.api.nvim_get_hl(0, { name = name })
  end
end

local function define_all()
  local palette = palettes[vim.o.background]
  local normal = vim.api.nvim_get_hl(0, { name = "Normal", link = false })
  local background = normal.bg or (vim.o.background == "dark" and 0x1c1c1c or 0xffffff)
  for level = 1, M.LEVELS do
    define("Heatline" .. level, { fg = palette.rgb[level], ctermfg = palette.cterm[level], bold = level == M.LEVELS })
    local tint = tints[level]
    define("HeatlineLine" .. level, { bg = tint and blend(background, tint[1], tint[2]) })
  end
  define("HeatlineStale", { link = "Comment" })
  define("HeatlineLinked", { link = "Visual" })
end

define_all()
local group = vim.api.nvim_create_augroup("heatline.highlights", {})
vim.api.nvim_create_autocmd("ColorScheme", { group = group, callback = define_all })
vim.api.nvim_create_autocmd("OptionSet", { group = group, pattern = "background", callback = define_all })

return M
