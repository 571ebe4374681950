// A text that is refused must leave the form as it is, so what the form holds goes along with it.
document.querySelector("#spec-import form").addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of new FormData(document.getElementById("job-form"))) formData.append(name, value);
});
