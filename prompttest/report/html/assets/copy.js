// Buttons that copy text.

// A page that is served over plain HTTP, or in a frame, has no clipboard. Then `offer` shows the text to copy by hand.
function copyButton(label, text, offer, offered) {
  const button = element("button", { type: "button", ariaLive: "polite" }, label);
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      offer();
      button.textContent = offered;
    }
  });
  button.addEventListener("blur", () => (button.textContent = label));
  return button;
}

function addCopyButton(holder) {
  const text = holder.querySelector("pre");
  const select = () => getSelection().selectAllChildren(text);
  holder.append(copyButton("Copy", text.textContent, select, "Selected: copy it now"));
  return holder;
}

document.querySelectorAll(".copyable").forEach(addCopyButton);
