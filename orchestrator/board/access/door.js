// Signs in with what Telegram puts in the address of a Mini App. Telegram's own script is on another host.
"use strict";

function tellTelegram(eventType) {
  if (window.TelegramWebviewProxy) {
    window.TelegramWebviewProxy.postEvent(eventType, "{}");
  } else if (window.parent !== window) {
    window.parent.postMessage(JSON.stringify({ eventType, eventData: {} }), "*");
  }
}

const initData = new URLSearchParams(location.hash.slice(1)).get("tgWebAppData");
if (initData) {
  history.replaceState(null, "", location.pathname);
  document.getElementById("how").textContent = "Signing in…";
  tellTelegram("web_app_ready");
  tellTelegram("web_app_expand");
  const form = document.forms[0];
  form.elements.init_data.value = initData;
  form.submit();
}
