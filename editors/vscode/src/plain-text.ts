// Names come from recordings, which may come from anywhere. These keep VS Code from reading them as markup.

/** For the status bar and quick picks, where `$(name)` would be an icon. */
export function withoutIcons(text: string): string {
  return text.replace(/\$\([\w~-]+\)/g, "\\$&");
}

/** For notifications, where `[text](command:…)` would be a link that runs a command. */
export function withoutLinks(text: string): string {
  return text.replaceAll("](", "]\u200b(");
}
