; Part of the proof that y (right model) equals y (left model).
; `unsat` shows: ((u0 + u1)*1/2*(1 + u2) = (u0 + u1)*1/2*(1 + u2)) = true
(set-logic ALL)
(declare-fun x1 () Real)
(declare-fun x2 () Real)
(declare-fun x3 () Real)
(define-fun t1 () Real (* (* (+ x1 x2) (/ 1.0 2.0)) (+ 1.0 x3)))
(assert (not (= (= t1 t1) true)))
(check-sat)
