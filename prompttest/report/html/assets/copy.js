// Gives text that is meant for pasting a button that copies it.

function addCopyButton(holder) {
  const text = holder.querySelector("pre");
  const button = element("button", { type: "button", ariaLive: "polite" }, "Copy");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {
      // A page that is served over plain HTTP, or in a frame, has no clipboard.
      getSelection().selectAllChildren(text);
      button.textContent = "Selected: copy it now";
    }
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  holder.append(button);
  return holder;
}

document.querySelectorAll(".copyable").forEach(addCopyButton);
