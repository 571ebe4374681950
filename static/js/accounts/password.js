// The second box only catches typing errors, so it has no name and is never sent.
const [first, second] = ["field-new_password", "password-again"].map((id) => document.getElementById(id));

first.form.addEventListener("input", () => {
  second.setCustomValidity(first.value === second.value ? "" : "The two passwords differ.");
});
